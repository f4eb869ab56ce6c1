"""bearingd tells a plant which bearing is failing, and where."""

import os

# onnxruntime reads this once, on import; without it the Linux wheel sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Our matrices are small, and an idle BLAS pool spins on the other cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# glibc gives freed memory back once there is twice the largest block so far. Below a step's temporaries,
# each step would fault them in anew, for a quarter more CPU. This block is freed at once, and never touched.
bytes(4 << 20)
