lstsq = NotImplemented
