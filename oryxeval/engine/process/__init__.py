"""Running user code in a child process, be it for a checkout or on a cluster."""
