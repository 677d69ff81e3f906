"""How the libraries' threads wait for one another."""

import os

# Any of these tells OpenMP how to wait.
OPENMP_CHOICES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


def wait_without_spinning() -> None:
    """Let idle threads sleep soon, unless the user chose otherwise. Torch must not be loaded yet.

    On a shared machine, a thread that spins uses up its turn while the one it waits for has none.
    """
    if not any(name in os.environ for name in OPENMP_CHOICES):
        # A short spin bridges the gap between two operations. With none, training takes 1.8×.
        os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT="3000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # NumPy's spin for 2**16 cycles
