"""`%load_ext hpc_magic.emulate`: with no NVIDIA GPU, nvcc, Numba, PyCUDA and CuPy go to the simulator."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Load our magics too, and say what was rerouted."""
    from hpc_magic import settings
    from hpc_magic.emulate.activation import activate
    from hpc_magic.emulate.shell import escapes

    assert shell.extension_manager
    shell.extension_manager.load_extension("hpc_magic")
    if shell.find_cell_magic("shell") is None:  # Colab's name for it, which its notebooks call nvcc with.
        shell.magics_manager.register_alias("shell", "bash", "cell")
    print(activate())
    if settings.STAND_INS.value:
        escapes.adapt(shell)
