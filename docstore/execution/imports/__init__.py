"""Copy files, a dump or a whole database into a database."""
