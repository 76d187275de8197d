// printf, assert, malloc and free.
#include <cassert>
#include <cstdio>

__constant__ char greeting[] = "grüß";

extern "C" __global__ void print_mixed(int *counts) {
    char own[4] = {'t', char('0' + threadIdx.x), 0};
    __shared__ char common[3];
    if (threadIdx.x == 0) common[0] = 'o', common[1] = 'k', common[2] = 0;
    __syncthreads();
    counts[threadIdx.x] = printf("%d:%s %s %s|%5.2f|%lld|%c|%#x|%hd 100%%\n", blockIdx.x, own, common, greeting,
                                 threadIdx.x * 1.25f, -(1LL << 40) + threadIdx.x, 'a' + threadIdx.x, 255u, (short)-2);
    if (threadIdx.x == 1) printf("bare\n");
}

extern "C" __global__ void print_string(const char *format, const char *text) { printf(format, text); }

extern "C" __global__ void check_below(const int *values, int limit) {
    if (threadIdx.x == 0) printf("block %d\n", blockIdx.x);
    assert(values[blockIdx.x * blockDim.x + threadIdx.x] < limit);
}

struct Node { Node *next; int value; };

extern "C" __global__ void build_lists(Node **heads) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Node *head = nullptr;
    for (int k = 0; k <= i % 4; k++) head = new Node{head, i * 10 + k};
    heads[i] = head;
}

extern "C" __global__ void sum_and_free_lists(Node **heads, int *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
    for (Node *node = heads[i], *next; node; node = next) {
        sum += node->value;
        next = node->next;
        delete node;
    }
    sums[i] = sum;
}

extern "C" __global__ void allocate(char **block, size_t size) { *block = (char *)malloc(size); }
extern "C" __global__ void release(char **block, int offset) { free(*block + offset); }
extern "C" __global__ void release_buffer(char *buffer) { free(buffer); }
extern "C" __global__ void touch(char **block, int offset) { (*block)[offset] = 1; }
extern "C" __global__ void copy_out(char **block, char *out) { *out = **block; }
