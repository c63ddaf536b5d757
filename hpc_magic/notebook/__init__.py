"""Magics, reprs, pictures and widgets: the only importer of IPython and ipywidgets."""
