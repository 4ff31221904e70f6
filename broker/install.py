"""Installs conda-forge's valkey-server: `python install.py PREFIX`.

The installer runs in a process of its own because py-rattler often crashes at interpreter exit.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install(prefix: Path) -> None:
    downloads = prefix / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        ["valkey-server >=8,<10"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1])))
    except Exception as error:
        print(*str(error).split(), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
