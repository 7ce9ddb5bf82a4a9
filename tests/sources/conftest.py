import contextlib

import pytest

from support import source_servers


def _shared(kind):
    @pytest.fixture(scope="session")
    def server():
        try:
            started = kind()
        except source_servers.NotInstalledError as error:
            pytest.skip(str(error))
        with contextlib.closing(started):
            yield started

    return server


sshd = _shared(source_servers.Sshd)
minio = _shared(source_servers.Minio)
dovecot = _shared(source_servers.Dovecot)
rabbitmq = _shared(source_servers.RabbitMq)
