"""The first import of the server that forks the fits, so that Ctrl-C leaves its slow imports alone."""

import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)
