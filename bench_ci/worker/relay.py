"""Passes a controller's messages to and from the store of the torchrun that started it."""

import socket
import sys
from datetime import timedelta

from torch import distributed as dist
from torch.distributed.rendezvous import rendezvous

from bench_ci.protocol import Fetch, Post, decode, encode


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    store, _, _ = next(rendezvous("env://"))
    for line in channel.makefile("rb"):
        text = None
        match decode(line):
            case Post(key, posted):
                store.set(key, posted)
            case Fetch(key, seconds):
                try:
                    store.wait([key], timedelta(seconds=seconds))
                    text = store.get(key).decode()
                    store.delete_key(key)
                except dist.DistStoreError:
                    pass  # it timed out
        channel.sendall(encode(text))


if __name__ == "__main__":
    main()
