"""The tensor cores. `mma`, `wmma` and `wgmma` all come down to the tiles of `products`."""
