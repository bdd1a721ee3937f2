"""The language's front end for the machine: expressions, and the stages up to a group."""
