"""Starts the server. Its listening socket arrives as standard output."""

import gc
import os
import socket
import sys

# Loading makes millions of objects and frees few, so collecting meanwhile only wastes time.
gc.disable()
listener = socket.socket(fileno=os.dup(sys.stdout.fileno()))
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

from lastrites.target.sandbox.server.moto_setup import prepare_moto  # noqa: E402

prepare_moto()

from lastrites.target.sandbox.server.transport import serve  # noqa: E402

serve(listener)
