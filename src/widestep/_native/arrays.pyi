"""This module has only C functions, which the other compiled modules cimport."""
