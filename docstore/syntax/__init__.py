"""Documents as text: Extended JSON, and the mongo shell's looser form."""
