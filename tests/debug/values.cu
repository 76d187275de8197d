// Each SHOW prints what the debugger should say of its expression on that line.
#include <cstdio>
#define SHOW(e) printf("%d|%s|%.17g\n", __LINE__, #e, (double)(e))

enum Signed { BELOW = -2 };
enum class Byte : unsigned char { HIGH = 200 };
struct Pair { int first; float second; };
struct Base { int hidden, inherited; };
struct Derived : Base { int hidden; };
struct Shared { int common; };
struct Diamond : virtual Shared { int own; };
struct Ring { Ring &next; int value; };

__constant__ Pair constants[2] = {{1, 1.5f}, {2, 2.5f}};
__device__ int outer = 11, calls;

__device__ void namesake() {
    __shared__ int tile[4];
    tile[1] = 50;
    SHOW(tile[1]);
}

__device__ void branches(int t) {
    int v = 1, w = 2;
    if (t & 1) {
        v = 5;
        SHOW(v);
    } else {
        w = v;
        SHOW(w);
    }
    SHOW(v); SHOW(w);
    switch (t) {
        case 0: v = w; break;
        case 1: w = 9;
        case 2: v = 7; break;
        default: w = v + 1;
    }
    SHOW(v); SHOW(w);
    bool any = t + w;
    calls = t;  // @early
    calls = any;
}

// The launch gives each of `a` and `b` the buffer with the other's name.
__global__ void values(Pair *pairs, int *a, int *b, int n) {
    SHOW(pairs[1].first); SHOW(a[1]); SHOW(b[1]);
    Signed below = BELOW;
    Byte high = Byte::HIGH;
    char letter = *(char *)a;
    SHOW(below); SHOW(high); SHOW(letter);
    Pair grid[2][2] = {{{1, 1}, {2, 2}}, {{3, 3}, {4, 4}}}, *chosen[2] = {&grid[1][1], pairs};
    int table[2][3] = {{1, 2, 3}, {4, 5, n}}, (*row)[3] = table;
    SHOW(grid[1][0].first); SHOW(chosen[0]->second); SHOW(table[1][2]); SHOW(*row[1]);
    Derived derived = {{1, 2}, 3};
    Diamond diamond;
    diamond.common = 31, diamond.own = 32;
    Ring ring = {ring, 6};
    SHOW(derived.hidden); SHOW(derived.inherited); SHOW(diamond.own); SHOW(ring.next.value);  // @objects
    __shared__ short tile[2][2];
    extern __shared__ Pair dynamic[];
    tile[1][0] = -n, dynamic[1] = constants[0];
    SHOW(tile[1][0]); SHOW(dynamic[1].second); SHOW(constants[1].second);
    SHOW(outer);
    int outer = n + 1;
    SHOW(outer);
    auto lambda = [&]() {
        outer++;
        SHOW(outer);
    };
    lambda();
    namesake();
    for (int t = 0; t < 4; t++) branches(t);
}
