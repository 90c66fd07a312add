"""This package runs whole episodes of policies in compiled code."""
