"""Public data sets by name. Each is turned once into a folder with one subfolder a class.

To add one, define a `Published` (`base.py`), and list it in `DATA_SETS` in `catalogue.py`.
"""
