// Each case checks itself, and is chosen by its name.
#include <cuda.h>

#include <cstring>

#include "expect.h"

#define DRIVER(name) ((decltype(&name))entry_point(#name))

__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }
__global__ void sum(int *cells) { cells[2] += cells[0] + cells[1]; }
__global__ void while_small(cudaGraphConditionalHandle handle, int *number) {
  cudaGraphSetConditional(handle, *number < 100);
}

void *entry_point(const char *name) {
  void *function;
  OK(cudaGetDriverEntryPointByVersion(name, &function, 13000, 0));
  return function;
}

cudaGraph_t end(cudaStream_t stream) {
  cudaGraph_t graph;
  OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph, int flags = 0) {
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph, flags));
  return executable;
}

cudaGraph_t appending(int *number, int digit, int times = 1) {
  cudaStream_t stream = new_stream();
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  while (times--) append<<<1, 1, 0, stream>>>(number, digit);
  return end(stream);
}

void captured() {
  int *cells = zeros(3), *result, calls = 0;
  OK(cudaMallocHost(&result, 4));
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t event = new_event();
  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  OK(cudaMemsetAsync(cells, 0, 8, first));
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  append<<<1, 1, 0, first>>>(cells, 1);
  append<<<1, 1, 0, second>>>(cells + 1, 2);
  OK(cudaEventRecord(event, second));
  OK(cudaStreamWaitEvent(first, event));
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t *last;
  size_t count;
  OK(cudaStreamGetCaptureInfo(first, &status, 0, 0, &last, 0, &count));
  EXPECT(status == cudaStreamCaptureStatusActive && count == 2);
  cudaKernelNodeParams kernel;
  OK(cudaGraphKernelNodeGetParams(last[1], &kernel));
  EXPECT(kernel.func == append && *(int *)kernel.kernelParams[1] == 2);
  sum<<<1, 1, 0, first>>>(cells);
  OK(cudaMemcpyAsync(result, cells + 2, 4, cudaMemcpyDefault, first));
  OK(cudaLaunchHostFunc(first, [](void *calls) { ++*(int *)calls; }, &calls));
  cudaGraph_t graph = end(first);
  EXPECT(fetch(cells) == 0 && calls == 0);
  OK(cudaGraphGetEdges(graph, 0, 0, 0, &count));
  EXPECT(count == 6);
  cudaGraphExec_t executable = instantiate(graph);
  OK(cudaGraphDestroy(graph));
  OK(cudaGraphLaunch(executable, first));
  OK(cudaGraphLaunch(executable, second));
  OK(cudaStreamSynchronize(second));
  EXPECT(*result == 6 && calls == 2);
}

void built() {
  int *number = zeros(1), digit = 3, result = 0;
  void *arguments[] = {&number, &digit};
  cudaGraph_t graph, clone;
  cudaGraphNode_t fill, child, kernel, copy, record, found[8];
  cudaEvent_t event = new_event();
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, 0, 0, &result, number, 4, cudaMemcpyDeviceToHost));
  cudaMemsetParams filling = {number, 0, 1, 4, 1, 1};
  OK(cudaGraphAddMemsetNode(&fill, graph, 0, 0, &filling));
  OK(cudaGraphAddChildGraphNode(&child, graph, &fill, 1, appending(number, 2)));
  cudaGraphNodeParams any = {cudaGraphNodeTypeKernel};
  any.kernel.func = (void *)append, any.kernel.kernelParams = arguments;
  any.kernel.gridDim = any.kernel.blockDim = dim3(1);
  OK(cudaGraphAddNode(&kernel, graph, &child, 0, 1, &any));
  OK(cudaGraphAddDependencies(graph, &kernel, &copy, 0, 1));
  OK(cudaGraphAddEventRecordNode(&record, graph, &copy, 1, event));
  size_t count = 8;
  OK(cudaGraphGetRootNodes(graph, found, &count));
  EXPECT(count == 1 && found[0] == fill && !found[7]);
  cudaMemcpy3DParms copying;
  OK(cudaGraphMemcpyNodeGetParams(copy, &copying));
  EXPECT(copying.srcPtr.ptr == number && copying.dstPtr.ptr == &result && copying.extent.width == 4);
  cudaGraphExec_t executable = instantiate(graph);
  auto run = [&](cudaGraphExec_t which) {
    OK(cudaGraphLaunch(which, 0));
    OK(cudaEventSynchronize(event));
    return result;
  };
  EXPECT(run(executable) == 123);
  digit = 4;
  OK(cudaGraphExecNodeSetParams(executable, kernel, &any));
  EXPECT(run(executable) == 124);
  OK(cudaGraphNodeSetEnabled(executable, kernel, 0));
  EXPECT(run(executable) == 12);
  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphNodeFindInClone(found, fill, clone));
  filling.value = 7;
  OK(cudaGraphMemsetNodeSetParams(found[0], &filling));
  EXPECT(run(instantiate(clone)) == 723 && run(instantiate(graph)) == 123);
  OK(cudaGraphAddDependencies(graph, &record, &fill, 0, 1));
  EXPECT(cudaGraphInstantiate(&executable, graph) == cudaErrorInvalidValue);
}

void conditional() {
  int *number = zeros(1);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphNode_t loop, choice;
  cudaGraphNodeParams repeating = {cudaGraphNodeTypeConditional}, choosing = {cudaGraphNodeTypeConditional};
  OK(cudaGraphCreate(&graph, 0));
  repeating.conditional = {0, cudaGraphCondTypeWhile, 1}, choosing.conditional = {0, cudaGraphCondTypeSwitch, 3};
  OK(cudaGraphConditionalHandleCreate(&repeating.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  OK(cudaGraphConditionalHandleCreate(&choosing.conditional.handle, graph, 2, cudaGraphCondAssignDefault));
  OK(cudaGraphAddNode(&loop, graph, 0, 0, 0, &repeating));
  OK(cudaGraphAddNode(&choice, graph, &loop, 0, 1, &choosing));
  auto begin = [&](cudaGraph_t body) {
    OK(cudaStreamBeginCaptureToGraph(stream, body, 0, 0, 0, cudaStreamCaptureModeGlobal));
  };
  begin(repeating.conditional.phGraph_out[0]);
  append<<<1, 1, 0, stream>>>(number, 1);
  while_small<<<1, 1, 0, stream>>>(repeating.conditional.handle, number);
  end(stream);
  for (int index = 0; index < 3; index++) {
    begin(choosing.conditional.phGraph_out[index]);
    append<<<1, 1, 0, stream>>>(number, 5 + index);
    end(stream);
  }
  cudaGraphExec_t executable = instantiate(graph);
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaGraphLaunch(executable, stream));
  EXPECT(fetch(number) == 111717);
}

void updated() {
  int *number = zeros(1);
  cudaGraphExec_t executable = instantiate(appending(number, 1));
  cudaGraphExecUpdateResultInfo outcome;
  OK(cudaGraphLaunch(executable, 0));
  OK(cudaGraphExecUpdate(executable, appending(number, 2), &outcome));
  EXPECT(cudaGraphExecUpdate(executable, appending(number, 3, 2), &outcome) == cudaErrorGraphExecUpdateFailure);
  EXPECT(outcome.result == cudaGraphExecUpdateErrorTopologyChanged);
  OK(cudaGraphLaunch(executable, 0));
  EXPECT(fetch(number) == 12);
}

void owned() {
  static volatile int is_destroyed;
  int *number = zeros(1);
  cudaGraph_t graph = appending(number, 1);
  cudaUserObject_t object;
  OK(cudaUserObjectCreate(&object, 0, [](void *) { is_destroyed = 1; }, 1, cudaUserObjectNoDestructorSync));
  OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  cudaGraphExec_t executable = instantiate(graph);
  OK(cudaGraphDestroy(graph));
  OK(cudaGraphLaunch(executable, 0));
  OK(cudaLaunchHostFunc(0, [](void *) {}, 0));  // a destructor that was due would run before this
  EXPECT(fetch(number) == 1 && !is_destroyed);
  OK(cudaGraphExecDestroy(executable));
  while (!is_destroyed) {}
}

void memory() {
  cudaStream_t stream = new_stream();
  int *number;
  size_t used;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&number, 400, stream));
  OK(cudaMemsetAsync(number, 0, 4, stream));
  append<<<1, 1, 0, stream>>>(number, 5);
  cudaGraphExec_t executable = instantiate(end(stream));
  for (int round = 0; round < 2; round++) {
    OK(cudaGraphLaunch(executable, stream));
    EXPECT(cudaGraphLaunch(executable, stream) == cudaErrorInvalidValue && fetch(number) == 5);
    OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
    EXPECT(used >= 400);
    OK(cudaFreeAsync(number, stream));
  }
  cudaMemPool_t pool;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMallocAsync(&number, 1024, stream));
  OK(cudaFree(number));
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &used));
  EXPECT(used == 1024);
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  EXPECT(used == 0);
}

void errors() {
  int *number = zeros(1), *other;
  cudaStream_t stream = new_stream(), second = new_stream();
  cudaEvent_t event = new_event();
  cudaGraph_t graph;
#define SPOILS(call, error)                                                           \
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));                    \
  EXPECT((call) == error);                                                            \
  EXPECT(cudaMemsetAsync(number, 0, 4, stream) == cudaErrorStreamCaptureInvalidated); \
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated && !graph)
  SPOILS(cudaStreamSynchronize(stream), cudaErrorStreamCaptureUnsupported);
  SPOILS(cudaDeviceSynchronize(), cudaErrorStreamCaptureUnsupported);
  SPOILS(cudaMalloc(&other, 4), cudaErrorStreamCaptureUnsupported);
  SPOILS(cudaMemset(number, 0, 4), cudaErrorStreamCaptureImplicit);
  SPOILS((cudaEventRecord(event, stream), cudaEventQuery(event)), cudaErrorCapturedEvent);
  EXPECT(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal) == cudaErrorStreamCaptureUnsupported);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  OK(cudaMalloc(&other, 4));
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(second, event));
  append<<<1, 1, 0, second>>>(number, 1);
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureUnjoined);
}

void driver() {
  int *number = zeros(1), digit = 8;
  void *arguments[] = {&number, &digit};
  CUgraph graph;
  CUgraphNode fill, kernel;
  CUgraphExec executable;
  CUDA_MEMSET_NODE_PARAMS filling = {(CUdeviceptr)number, 0, 7, 4, 1, 1};
  CUDA_KERNEL_NODE_PARAMS launch = {0, 1, 1, 1, 1, 1, 1, 0, arguments};
  OK(cudaGetFuncBySymbol(&launch.func, (void *)append));
  EXPECT(!DRIVER(cuGraphCreate)(&graph, 0));
  EXPECT(!DRIVER(cuGraphAddKernelNode)(&kernel, graph, 0, 0, &launch));
  EXPECT(!DRIVER(cuGraphAddMemsetNode)(&fill, graph, 0, 0, &filling, 0));
  EXPECT(!DRIVER(cuGraphAddDependencies)(graph, &fill, &kernel, 0, 1));
  EXPECT(!DRIVER(cuGraphInstantiateWithFlags)(&executable, graph, 0));
  EXPECT(!DRIVER(cuGraphLaunch)(executable, 0) && fetch(number) == 78);
}

void values() {
  int *cells = zeros(4), *flag, given[] = {5, 6};
  OK(cudaMallocHost(&flag, 4));
  *flag = 0;
  cudaStream_t first = new_stream(), second = new_stream();
  EXPECT(!DRIVER(cuStreamWaitValue32)(first, (CUdeviceptr)(cells + 1), 3, CU_STREAM_WAIT_VALUE_GEQ));
  append<<<1, 1, 0, first>>>(cells, 2);
  EXPECT(!DRIVER(cuStreamWaitValue32)(second, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_EQ));
  append<<<1, 1, 0, second>>>(cells, 1);
  EXPECT(!DRIVER(cuStreamWriteValue32)(second, (CUdeviceptr)(cells + 1), 4, 0));
  EXPECT(cudaStreamQuery(first) == cudaErrorNotReady);
  *flag = 1;
  EXPECT(fetch(cells) == 12);
  void *targets[] = {cells + 3, cells + 2}, *sources[] = {given, given + 1};
  size_t sizes[] = {4, 4}, index = 0;
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
  OK(cudaMemcpyBatchAsync(targets, sources, sizes, 2, &attributes, &index, 1, first));
  EXPECT(fetch(cells + 2) == 6 && fetch(cells + 3) == 5);
}

int main(int, char **arguments) {
#define CASE(name) if (!strcmp(arguments[1], #name)) return name(), 0;
  CASE(captured) CASE(built) CASE(updated) CASE(memory) CASE(errors) CASE(driver) CASE(values)
  CASE(conditional) CASE(owned)
  return 2;
}
