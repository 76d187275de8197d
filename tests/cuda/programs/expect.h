// For programs whose cases check themselves.
#include <cstdio>
#include <cstdlib>

#define EXPECT(holds) ((holds) ? (void)0 : (printf("line %d: %s\n", __LINE__, #holds), exit(9)))
#define OK(call) EXPECT((call) == cudaSuccess)

inline int *zeros(int count) {
  int *cells;
  OK(cudaMalloc(&cells, 4 * count));
  OK(cudaMemset(cells, 0, 4 * count));
  OK(cudaDeviceSynchronize());
  return cells;
}

inline int fetch(const int *cell) {
  int value;
  OK(cudaDeviceSynchronize());
  OK(cudaMemcpy(&value, cell, 4, cudaMemcpyDeviceToHost));
  return value;
}

inline cudaStream_t new_stream(unsigned flags = 0) {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event() {
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  return event;
}
