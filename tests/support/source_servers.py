"""OpenSSH, MinIO, Dovecot and RabbitMQ on loopback, each from its installed program.

MinIO and RabbitMQ are looked for on PATH and in $TEST_SERVERS/bin.
"""

import contextlib
import grp
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil

from support.loopback_tls import LoopbackTls
from support.waiting import free_port, is_listening, wait_for

PASSWORD = "s3/cr@t:w?rd"
"""It needs encoding in a URL."""

_PROGRAMS = os.environ.get("TEST_SERVERS", "/opt/runner-test-servers")
_PATH = f"{os.environ['PATH']}:/usr/sbin:{_PROGRAMS}/bin"


class NotInstalledError(Exception):
    pass


def find(program):
    if not (found := shutil.which(program, path=_PATH)):
        raise NotInstalledError(f"{program} is not installed")
    return found


class Server:
    """A scratch folder and the processes that use it. `start` is for subclasses."""

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"{type(self).__name__.lower()}-"))
        self._processes = []
        try:
            self.start()
        except BaseException:
            self.close()
            raise

    def spawn(self, command, port, **env):
        log = self.folder / "output"
        with log.open("ab") as output:
            process = subprocess.Popen(
                command,
                env={"HOME": str(self.folder), "PATH": _PATH, "LANG": "C.UTF-8", **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._processes.append(process)
        wait_for(lambda: is_listening(port) or process.poll() is not None, 150, log.read_text)
        assert process.poll() is None, log.read_text()

    def close(self):
        for process in reversed(self._processes):
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                children = psutil.Process(process.pid).children(recursive=True)
                os.killpg(process.pid, signal.SIGKILL)
                for child in children:
                    with contextlib.suppress(psutil.Error):
                        child.kill()
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Sshd(Server):
    """It serves this machine's files to this user, with OpenSSH's default limits."""

    def start(self):
        program = find("sshd")
        for name in ("host", "user"):
            make = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name]
            subprocess.run(make, check=True)
        self.host_key = (self.folder / "host.pub").read_text()
        (self.folder / "known").write_text(f"127.0.0.1,[127.0.0.1]:* {self.host_key}")
        self.keys = {
            "privateKey": str(self.folder / "user"),
            "known_hosts": str(self.folder / "known"),
        }
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.folder / "host",
            "AuthorizedKeysFile": self.folder / "user.pub",
            "Subsystem": "sftp internal-sftp",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
        }
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # as root it will not start without this
        options = [f"-o{name}={value}" for name, value in settings.items()]
        self.spawn([program, "-D", "-e", "-f", os.devnull, *options], self.port)


class Minio(Server):
    def start(self):
        self.spawn(
            [find("minio"), "server", f"--address=127.0.0.1:{self.port}", self.folder / "data"],
            self.port,
            MINIO_ROOT_USER="tester",
            MINIO_ROOT_PASSWORD=PASSWORD,
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
            MINIO_CALLHOME_ENABLE="off",
        )

    def keys(self, port=None):
        """With all of these, a client looks for nothing elsewhere."""
        return {
            "endpoint": f"http://127.0.0.1:{port or self.port}",
            "access_key_id": "tester",
            "secret_access_key": PASSWORD,
            "region": "us-east-1",
        }

    def curl(self, path, *arguments):
        """A signed request. Returns the answer's body, or None if it is an error."""
        sign = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"tester:{PASSWORD}"]
        sign += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--noproxy", "*"]
        command = ["curl", "-sf", *sign, *arguments, f"http://127.0.0.1:{self.port}/{path}"]
        done = subprocess.run(command, capture_output=True, text=True)
        return None if done.returncode else done.stdout

    def new_bucket(self):
        """Its name, and a client."""
        from obstore.store import S3Store

        name = f"test-{uuid.uuid4().hex[:12]}"
        wait_for(lambda: self.curl(name, "-X", "PUT") is not None)
        keys = self.keys()
        keys["aws_endpoint_url_s3"] = keys["endpoint"]
        return name, S3Store(name, client_options={"allow_http": True}, **keys)


class Dovecot(Server):
    """Any user exists, with `PASSWORD`. `port` offers STARTTLS, and `tls_port` starts with TLS."""

    def start(self):
        program, is_root = find("dovecot"), os.geteuid() == 0
        self.tls_port, self.tls = free_port(), LoopbackTls(self.folder)
        owner = pwd.getpwnam("nobody") if is_root else pwd.getpwuid(os.getuid())
        self.folder.chmod(0o755)
        (self.folder / "mail").mkdir()
        os.chown(self.folder / "mail", owner.pw_uid, owner.pw_gid)
        as_anyone = f"""
            default_login_user = {owner.pw_name}
            default_internal_user = {owner.pw_name}
            default_internal_group = {grp.getgrgid(owner.pw_gid).gr_name}
            service anvil {{\nchroot =\n}}
        """
        (self.folder / "conf").write_text(f"""
            {"" if is_root else as_anyone}
            base_dir = {self.folder}/run
            state_dir = {self.folder}/state
            log_path = {self.folder}/log
            protocols = imap
            listen = 127.0.0.1
            ssl_cert = <{self.tls.cert}
            ssl_key = <{self.tls.key}
            auth_mechanisms = plain xoauth2
            auth_failure_delay = 0
            first_valid_uid = 1
            mail_fsync = never
            mail_location = maildir:{self.folder}/mail/%n
            passdb {{\ndriver = static\nargs = password={PASSWORD}\n}}
            userdb {{\ndriver = static\nargs = uid={owner.pw_uid} gid={owner.pw_gid}\n}}
            service anvil {{\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}
            service imap-login {{
                chroot =
                inet_listener imap {{\nport = {self.port}\n}}
                inet_listener imaps {{\nport = {self.tls_port}\n}}
            }}
        """)
        self.spawn([program, "-F", "-c", self.folder / "conf"], self.port)

    def client(self, user):
        from imapclient import IMAPClient

        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=60)
        client.login(user, PASSWORD)
        return client


class RabbitMq(Server):
    def start(self):
        program, mapper_port = find("rabbitmq-server"), free_port()
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"default_user = tester\ndefault_pass = {PASSWORD}\n"
        )
        (self.folder / "plugins").write_text("[].\n")
        # One of our own, or Erlang would leave a port mapper running on every interface.
        mapper = {"ERL_EPMD_PORT": str(mapper_port), "ERL_EPMD_ADDRESS": "127.0.0.1"}
        self.spawn([find("epmd")], mapper_port, **mapper)
        self.spawn(
            [program],
            self.port,
            **mapper,
            RABBITMQ_NODENAME="rabbit@localhost",
            RABBITMQ_DIST_PORT=str(free_port()),
            RABBITMQ_CONFIG_FILE=str(self.folder / "rabbitmq.conf"),
            RABBITMQ_ENABLED_PLUGINS_FILE=str(self.folder / "plugins"),
            RABBITMQ_MNESIA_BASE=str(self.folder / "data"),
            RABBITMQ_LOG_BASE=str(self.folder / "log"),
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        )

    @contextlib.contextmanager
    def channel(self):
        import pika  # unlike aio-pika, it can publish a message with no id

        login = pika.PlainCredentials("tester", PASSWORD)
        address = pika.ConnectionParameters("127.0.0.1", self.port, credentials=login)
        with pika.BlockingConnection(address) as connection:
            yield connection.channel()

    def new_queue(self, **arguments):
        name = f"test-{uuid.uuid4().hex[:12]}"
        with self.channel() as channel:
            channel.queue_declare(name, durable=True, arguments=arguments)
        return name

    def publish(self, routing_key, *bodies, exchange="", **properties):
        from pika import BasicProperties

        with self.channel() as channel:
            channel.confirm_delivery()
            for body in bodies:
                channel.basic_publish(exchange, routing_key, body, BasicProperties(**properties))

    def ready_in(self, queue):
        with self.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.message_count
