"""apply() writes one kernel for each language, so one device of each is enough, unless devices are named."""

import os
from pathlib import Path

HERE = Path(__file__).parent


def pytest_collection_modifyitems(config, items):
    if os.environ.get("HPC_MAGIC_TEST_DEVICES"):
        return
    first, repeats = {}, set()
    for item in items:
        if item.path.parent == HERE and "device" in item.fixturenames:
            id = item.callspec.params["device"]
            if isinstance(id, str) and first.setdefault(id.partition(":")[0], id) != id:
                repeats.add(item)
    config.hook.pytest_deselected(items=list(repeats))
    items[:] = [item for item in items if item not in repeats]
