"""`python -m runner.keeper FOLDER CONNECTION LOCK`, as `link.py` starts it."""

import gc
import os
import socket
import sys

from runner.keeper.server import Keeper

if __name__ == "__main__":
    folder, connection, lock = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    os.set_inheritable(connection, False)
    os.set_inheritable(lock, False)
    gc.freeze()
    Keeper(folder).serve(socket.socket(fileno=connection))
