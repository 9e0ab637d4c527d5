"""Turns encoded images into pixels, and changes those: SimCLR views and synthetic shifts.

`loading.py` is the way in, and `decode.py` lists the image formats. A new shift goes in `shifts/`,
and is listed in `FAMILIES` in `shifts/__init__.py`.
"""
