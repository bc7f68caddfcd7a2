"""A stand-in for DNS and the internet. Whatever address is asked for, only one loopback port is dialled."""

import socket

from aiohttp.abc import AbstractResolver

PUBLIC = "93.184.216.34"  # a label for the guard to judge; nothing is sent to it


class Network(AbstractResolver):
    def __init__(self, port):
        self.port = port
        self.names = {}  # a name that is not here means PUBLIC; one with no address is unknown
        self.dialled = []

    async def resolve(self, host, port=0, family=socket.AF_INET):
        addresses = self.names.get(host, [PUBLIC])
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [
            {
                "hostname": host,
                "host": address,
                "port": port,
                "family": socket.AF_INET,
                "proto": 0,
                "flags": 0,
            }
            for address in addresses
        ]

    async def close(self):
        pass

    def socket(self, address_info):
        self.dialled.append(address_info[4][0])
        loopback = ("127.0.0.1", self.port)

        class Diverted(socket.socket):
            def connect(self, address):
                super().connect(loopback)

        return Diverted()
