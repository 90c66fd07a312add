"""This package holds the methods that Gomez, Schmidhuber and Miikkulainen (2008) compare."""
