"""Prints how many threads a second the emulator runs on one core, with every check on."""

import time

import numpy as np

import kernellab as kl

THREADS = 1 << 22
BODIES = {
    "elementwise": "out[i] = 2 * x[i] + 1;",
    "shuffle reduction": """
        float total = x[i];
        for (int reach = 16; reach; reach /= 2) total += __shfl_down_sync(~0u, total, reach);
        if (i % 32 == 0) out[i / 32] = total;""",
    "through shared memory": """
        __shared__ float tile[256];
        tile[threadIdx.x] = x[i];
        __syncthreads();
        out[i] = tile[255 - threadIdx.x];""",
    "tiled product": """
        __shared__ float a[16][16], b[16][16];
        int row = threadIdx.x / 16, column = threadIdx.x % 16;
        a[row][column] = b[column][row] = x[i];
        __syncthreads();
        float total = 0;
        for (int k = 0; k < 16; ++k) total += a[row][k] * b[k][column];
        out[i] = total;""",
}

if __name__ == "__main__":
    x, out = np.ones(THREADS, np.float32), np.empty(THREADS, np.float32)
    for name, body in BODIES.items():
        head = "__global__ void k(float* out, const float* x)"
        source = f"{head} {{ int i = blockIdx.x * blockDim.x + threadIdx.x; {body} }}"
        kernel = kl.Kernel.from_source(source, "k")
        kernel.launch(out, x, grid=1, block=256, backend="emulator")
        start = time.process_time()
        kernel.launch(out, x, grid=THREADS // 256, block=256, backend="emulator")
        print(f"{name}: {THREADS / (time.process_time() - start) / 1e6:.1f} million")
