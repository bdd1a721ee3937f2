"""The language's front end for the machine: filters, expressions and the stages up to a group."""
