"""Public data sets by name. Each is turned once into a folder with one subfolder a class."""
