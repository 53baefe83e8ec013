"""The compiled modules. Those built once a backend are named <module>_<backend> and share the stub <module>.pyi."""
