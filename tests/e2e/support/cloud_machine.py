"""A machine with nothing but loopback, whose firmware says what a test wants.

    mock = cloud_machine.serve(lambda: Proxy(server.endpoint))
    host.run(..., wrapper=cloud_machine.showing("ec2"))

Only what `serve` has started can be reached from it. A Proxy leads on to a server outside.
"""

import tempfile
from pathlib import Path

from support.machines import Machine

HYPER_V = {"sys_vendor": "Microsoft Corporation", "product_name": "Virtual Machine"}
FIRMWARE = {
    "ec2": {"sys_vendor": "Amazon EC2", "product_name": "g5.xlarge", "bios_version": "1.0"},
    "ec2 on xen": {"sys_vendor": "Xen", "product_name": "HVM domU", "bios_version": "4.11.amazon"},
    "gce": {"sys_vendor": "Google", "product_name": "Google Compute Engine"},
    "azure": HYPER_V | {"chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77"},
    "hyper-v": HYPER_V | {"chassis_asset_tag": "1234-5678-9012-3456-7890-1234-56"},
    "xen": {"sys_vendor": "Xen", "product_name": "HVM domU", "bios_version": "4.17"},
    "chromebook": {"sys_vendor": "Google", "product_name": "Eve"},
    "none": {},
}


class CloudMachine(Machine):
    def __init__(self):
        super().__init__("127.0.0.1")

    def serve(self, factory):
        """Starts the Service that `factory()` makes, on this machine's loopback."""
        return self.enter_context(self.make(factory))

    def showing(self, firmware):
        """The words that run a command here, with one of FIRMWARE's sets of DMI files."""
        classes = self.enter_context(tempfile.TemporaryDirectory())
        folder = Path(classes, "dmi/id")
        folder.mkdir(parents=True)
        for name, text in FIRMWARE[firmware].items():
            (folder / name).write_text(f"{text}\n")
        script = 'mount --no-mtab --bind "$0" /sys/class && exec "$@"'
        return [*self.prefix, "unshare", "--mount", "sh", "-c", script, classes]
