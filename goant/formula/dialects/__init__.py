"""The GoAnt, Qlib and WorldQuant notations, which all parse into `Formula`."""
