// Functions of one thread's number, which the tests build for the host as well.
#include <alloca.h>
#include <new>

#ifdef __CUDACC__
#define FUNCTION __device__ __noinline__
#define METHOD __device__
#define DATA __device__
#define CONSTANT __constant__
#define TEST(name) \
    extern "C" __global__ void name(u64 *out) { \
        int i = blockIdx.x * blockDim.x + threadIdx.x; \
        out[i] = name##_of(i); \
    }
#else
#define FUNCTION static
#define METHOD
#define DATA static
#define CONSTANT static
#define TEST(name) \
    extern "C" u64 name(int i) { return name##_of(i); }
#endif

typedef unsigned long long u64;

FUNCTION unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + 3 * fibonacci(n - 2); }
FUNCTION u64 recursion_of(int i) { return fibonacci(i % 11); }
TEST(recursion)

FUNCTION u64 ping(int n, u64 x);
FUNCTION u64 pong(int n, u64 x, bool odd) {
    if (n <= 0) return x;
    u64 below = ping(n - 1, x * 5 + 1);
    return odd ? below ^ x << 7 : below + n;
}
FUNCTION u64 ping(int n, u64 x) { return n <= 0 ? ~x : pong(n - 1 - (x & 1), x + n, n % 3 == 1) * 3 + x; }
FUNCTION u64 mutual_recursion_of(int i) { return ping(i % 17, i); }
TEST(mutual_recursion)

// Each level keeps an array, which the level below reads and writes through a pointer.
FUNCTION unsigned descend(int depth, unsigned *above) {
    unsigned own[5];
    for (int k = 0; k < 5; k++) own[k] = above[(k + depth) % 5] * 7 + k;
    above[depth % 5] += depth;
    unsigned below = depth ? descend(depth - 1, own) : 0;
    return below * 31 + own[below % 5];
}
FUNCTION u64 recursive_arrays_of(int i) {
    unsigned top[5] = {1u * i, 2, 3, 4, 5};
    unsigned result = descend(i % 7, top);
    return u64(result) << 20 ^ top[i % 5];
}
TEST(recursive_arrays)

FUNCTION int twice(int x, int y) { return 2 * x + y; }
FUNCTION int square(int x, int y) { return x * x - y; }
FUNCTION int chain(int x, int y);
typedef int (*Operation)(int, int);
DATA Operation operations[3] = {twice, square, chain};
FUNCTION int chain(int x, int y) { return y <= 0 ? x : operations[(x + y) % 3](x + 1, y - 1) + y; }
FUNCTION u64 function_pointers_of(int i) { return operations[i % 3](i, i % 9) + operations[i / 5 % 2](i, 3); }
TEST(function_pointers)

struct Shape {
    METHOD virtual long long area(int scale) const = 0;
    METHOD virtual int corners() const { return 0; }
};
struct Rectangle : Shape {
    int width, height;
    METHOD Rectangle(int w, int h) : width(w), height(h) {}
    METHOD long long area(int scale) const override { return 1LL * width * height * scale; }
    METHOD int corners() const override { return 4; }
};
struct Circle : Shape {
    double radius;
    METHOD Circle(double r) : radius(r) {}
    METHOD long long area(int scale) const override { return 3.25 * radius * radius * scale; }
};
FUNCTION u64 measure(const Shape *shape, int scale) { return shape->area(scale) * 10 + shape->corners(); }
FUNCTION u64 virtual_calls_of(int i) {
    alignas(16) char room[32];
    Shape *shape = i % 3 ? (Shape *)new (room) Rectangle(i, 3) : new (room) Circle(i);
    return measure(shape, i % 4 + 1);
}
TEST(virtual_calls)

FUNCTION u64 switches_of(int i) {
    u64 x = i;
    for (int round = 0; round < 6; round++) {
        switch ((x + round) % 13) {
        case 0: x = x * 3 + 1; break;
        case 1: x ^= x << 9;
        case 2: x += 77; break;
        case 3: x = twice(x & 0xfff, round); continue;
        case 4: x /= 3; break;
        case 5: x = square(x & 0xff, -1); break;
        case 6: return x + 1000;
        case 7: x = ~x >> 3; break;
        case 8: x -= round; break;
        case 9: x = x * x % 1009; break;
        case 11: x |= 0x500; break;
        default: x += 5;
        }
        x += 2;
    }
    return x;
}
TEST(switches)

// Compilers seldom choose a jump table, so this one is written out.
FUNCTION u64 jump_table_of(int i) {
    unsigned x;
#ifdef __CUDACC__
    asm volatile("{ cases: .branchtargets ADD, SHIFT, KEEP;\n mov.u32 %0, %2;\n brx.idx %1, cases;\n"
                 "ADD: add.u32 %0, %0, 100;\n SHIFT: shl.b32 %0, %0, 4;\n KEEP: }"
                 : "=&r"(x) : "r"(i % 3), "r"(i));
#else
    x = i % 3 == 0 ? (i + 100) << 4 : i % 3 == 1 ? i << 4 : i;
#endif
    return x;
}
TEST(jump_table)

FUNCTION unsigned scratch(int n, int levels) {
    unsigned *items = (unsigned *)alloca(n * sizeof(unsigned));
    for (int k = 0; k < n; k++) items[k] = k * k + levels;
    unsigned sum = levels ? scratch(n + 3, levels - 1) : 0;
    for (int k = n - 1; k >= 0; k--) sum = sum * 3 + items[k];
    return sum;
}
FUNCTION u64 dynamic_arrays_of(int i) { return u64(scratch(i % 9 + 1, i % 3)) + scratch(2, 0); }
TEST(dynamic_arrays)

struct Mixed {
    char tag;
    double weight;
    short codes[3];
    long long big;
    bool flag;
};
struct Three { unsigned char bytes[3]; };
FUNCTION Three rotate(Three t, signed char by) { return {{t.bytes[1], t.bytes[2], (unsigned char)(t.bytes[0] + by)}}; }
FUNCTION Mixed stir(Mixed m, int times, Three t) {
    m.codes[times % 3] += t.bytes[times % 3];
    m.weight *= 2;
    m.big = m.big * 1001 + m.tag;
    m.flag = !m.flag;
    if (times == 0) return m;
    Mixed next = stir(m, times - 1, rotate(t, -times));
    next.big += m.codes[1];
    return next;
}
FUNCTION u64 structs_by_value_of(int i) {
    Mixed m = stir({char(i % 100), i + 0.5, {-1, 2, short(i)}, -7LL * i, i % 2 == 0}, i % 5, {{1, 2, (unsigned char)i}});
    return m.big * 7 + (long long)m.weight + m.codes[0] + m.codes[1] * 3 + m.codes[2] * 5 + m.flag;
}
TEST(structs_by_value)

struct Link { const Link *next; const char *word; int number; };
DATA int primes[6] = {2, 3, 5, 7, 11, 13};
CONSTANT short weights[4] = {-1, 20, 300, 4000};
DATA int *into_primes[3] = {&primes[4], primes, &primes[2]};
DATA const Link last = {nullptr, "omega", 9};
DATA const Link middle = {&last, "mu", 5};
CONSTANT const Link *starts[2] = {&middle, &last};
FUNCTION u64 address_initialisers_of(int i) {
    u64 x = into_primes[i % 3][i % 2] * weights[i % 4];
    for (const Link *link = starts[i / 3 % 2]; link; link = link->next) x = x * 131 + link->word[i % 2] + link->number;
    return x;
}
TEST(address_initialisers)

#ifdef __CUDACC__
struct Job { char step; const float *in; short count; double scale; float *out; int order[4]; };
FUNCTION float pick(const Job &job, int i) { return job.in[job.order[i % 4]] * job.scale + job.step * i; }
extern "C" __global__ void struct_parameter(Job job) {
    if (threadIdx.x < job.count) job.out[threadIdx.x] = pick(job, threadIdx.x);
}
extern "C" __global__ void grid_constant(const __grid_constant__ Job job) {
    if (threadIdx.x < job.count) job.out[threadIdx.x] = pick(job, threadIdx.x);
}

FUNCTION u64 bottomless(u64 n) { return n ? bottomless(n + 1) * 3 ^ n : 0; }
extern "C" __global__ void endless_recursion(u64 *out) { *out = bottomless(1); }
#endif
