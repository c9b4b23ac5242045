// One step of Adam with weight decay, in place, with a grid-stride loop.
__global__ void adam(float* w, float* m, float* v, const float* g, float rate, long long n) {
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    m[i] = 0.9f * m[i] + 0.1f * g[i];
    v[i] = 0.99f * v[i] + 0.01f * g[i] * g[i];
    w[i] -= rate * (m[i] / (sqrtf(v[i]) + 1e-8f) + 0.1f * w[i]);
  }
}
