// A plain model of AMX's instructions. It aborts where the hardware would fault.
#include <assert.h>
#include <stdint.h>
#include <string.h>

static _Thread_local struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t bytes[16];
    uint8_t rows[16];
} config;
static _Thread_local uint8_t tiles[8][16][64];
long amx_products;

void amx_ldtilecfg(const void *from) {
    memcpy(&config, from, sizeof config);
    assert(config.palette == 1 && !config.start_row);
    for (int t = 0; t < 16; t++)
        assert(config.rows[t] <= 16 * (t < 8) && config.bytes[t] <= 64 * (t < 8));
    memset(tiles, 0, sizeof tiles);
}

void amx_tilerelease(void) { config.palette = 0; }

static int rows(int8_t t) {
    assert(config.palette && config.rows[t]);
    return config.rows[t];
}

void amx_tilezero(int8_t t) { memset(tiles[t], 0, rows(t) * 64); }

void amx_tileloadd64(int8_t t, const char *base, int64_t stride) {
    for (int r = 0; r < rows(t); r++) memcpy(tiles[t][r], base + r * stride, config.bytes[t]);
}

void amx_tilestored64(int8_t t, char *base, int64_t stride) {
    for (int r = 0; r < rows(t); r++) memcpy(base + r * stride, tiles[t][r], config.bytes[t]);
}

static void check_shapes(int8_t c, int8_t a, int8_t b) {
    assert(c != a && a != b && b != c);
    assert(rows(c) == rows(a) && config.bytes[a] == 4 * rows(b));
    assert(config.bytes[c] == config.bytes[b]);
    amx_products++;
}

void amx_tdpbusd(int8_t c, int8_t a, int8_t b) {
    check_shapes(c, a, b);
    for (int m = 0; m < rows(c); m++)
        for (int k = 0; k < config.bytes[a]; k++)
            for (int n = 0; n < config.bytes[c] / 4; n++)
                ((int32_t *)tiles[c][m])[n] +=
                    tiles[a][m][k] * (int8_t)tiles[b][k / 4][4 * n + k % 4];
}

static float widened(const uint8_t *row, int at) {
    float value = 0;
    memcpy((char *)&value + 2, row + 2 * at, 2);
    return value;
}

void amx_tdpbf16ps(int8_t c, int8_t a, int8_t b) {
    check_shapes(c, a, b);
    for (int m = 0; m < rows(c); m++)
        for (int k = 0; k < config.bytes[a] / 2; k++)
            for (int n = 0; n < config.bytes[c] / 4; n++)
                ((float *)tiles[c][m])[n] +=
                    widened(tiles[a][m], k) * widened(tiles[b][k / 2], 2 * n + k % 2);
}
