"""A coordinator and hospitals in network namespaces, joined by veth, with no way out of them."""

import os
import signal
import subprocess
from contextlib import contextmanager

from tests.cli.running import FCPFL, flags
from tests.deploy.rig import Rig, wait

SITES = ("north", "south", "west")
HUB, COORDINATOR = "hub", "centre"


class Network(Rig):
    host = "10.77.0.1"

    def __init__(self, root, sites=SITES):
        self.sites, self._made = sites, []
        super().__init__(root)

    def _space(self, name):
        return f"fcpfl-{os.getpid()}-{name}"

    def on(self, name):
        machine = name if name in (*self.sites, HUB) else COORDINATOR
        return ["ip", "netns", "exec", self._space(machine)]

    def shell(self, name, *lines):
        for line in lines:
            subprocess.run([*self.on(name), *line.split()], check=True)

    def build(self):
        for name in (HUB, COORDINATOR, *self.sites):
            subprocess.run(["ip", "netns", "add", self._space(name)], check=True)
            self._made.append(self._space(name))
        self.shell(HUB, "ip link add net type bridge", "ip link set net up")
        for number, name in enumerate((COORDINATOR, *self.sites), 1):
            self.shell(
                HUB,
                f"ip link add {name} type veth peer name eth0 netns {self._space(name)}",
                f"ip link set {name} master net up",
            )
            address = f"ip address add 10.77.0.{number}/24 dev eth0"
            self.shell(name, address, "ip link set eth0 up", "ip link set lo up")

    def run(self, machine, *arguments):
        command = [*self.on(machine), FCPFL, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    def coordinator(self, *arguments):
        done = self.run(COORDINATOR, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def healthy(self, service, folder):
        if service == "node":  # it reads a file, so any machine will do
            return super().healthy(service, folder)
        return self.run(COORDINATOR, "deploy", "health", service, folder).returncode == 0

    def connected(self, site):
        return self.healthy("node", self.root / site)

    def train(self, out, keys, *options):
        command = [FCPFL, "train", "--superlink", self.folder, "--out", out, *flags(keys), *options]
        return subprocess.Popen(
            [*self.on(COORDINATOR), *map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    @contextmanager
    def cut(self, site):
        """Packets vanish, as when a line fails far away. Neither end is told."""
        self.shell(HUB, f"ip link set {site} nomaster")
        try:
            yield
        finally:
            self.shell(HUB, f"ip link set {site} master net")

    def slow_down(self, site, megabits, round_trip_ms):
        """For good. The delay comes from vde, since not every kernel has netem."""
        near, far, socket = f"{site}-a", f"{site}-b", self.root / f"{site}-vde"
        self.shell(
            HUB,
            *(f"ip tuntap add {tap} mode tap" for tap in (near, far)),
            f"ip link add {site}-br type bridge",
            f"ip link set {site}-br up",
            f"ip link set {site} master {site}-br",
            f"ip link set {near} master {site}-br up",
            f"ip link set {far} master net up",
        )
        for name, command in {
            "switch": f"vde_switch --hub --tap {near} --sock {socket}",
            "delay": f"wirefilter -v {socket}:tap://{far} -d {round_trip_ms / 2}",
        }.items():
            with (self.root / f"{site}-{name}.log").open("ab") as log:
                self.processes[f"{site}-{name}"] = subprocess.Popen(
                    [*self.on(HUB), *command.split()], stdin=subprocess.PIPE, stdout=log, stderr=log
                )
            wait((socket / "ctl").exists)
        shaping = f"root tbf rate {megabits}mbit burst 32k latency 200ms"
        self.shell(HUB, f"tc qdisc add dev {site} {shaping}")
        self.shell(site, f"tc qdisc add dev eth0 {shaping}")

    def close(self):
        super().close()
        for name in self._made:
            subprocess.run(["ip", "netns", "delete", name], check=True)
