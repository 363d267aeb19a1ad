// Reads a 16x16 picture drawn with '#' and '.', and says which shape it is.
#include <algorithm>
#include <array>
#include <cstdio>
#include <iostream>
#include <memory>

#include "shapes.h"

int main() {
    constexpr int side = 16;
    constexpr std::array names{"dash", "bar", "plus", "cross"};

    std::array<float, side * side> pixels;
    for (float &pixel : pixels) {
        char drawn = 0;
        std::cin >> drawn;
        pixel = drawn == '#';
    }
    if (!std::cin) {
        std::cerr << "usage: classify < PICTURE\n";
        return 2;
    }

    const std::unique_ptr<shapes_context, decltype(&shapes_destroy)> context(shapes_create(0),
                                                                             shapes_destroy);
    std::array<float, names.size()> probabilities;
    const int64_t input_shape[] = {1, 1, side, side}, output_shape[] = {1, names.size()};
    const occ_tensor input{pixels.data(), OCC_FLOAT32, 4, input_shape};
    occ_tensor output{probabilities.data(), OCC_FLOAT32, 2, output_shape};
    if (!context || shapes_run(context.get(), &input, &output) != OCC_OK) {
        std::cerr << shapes_error(context.get()) << '\n';
        return 1;
    }
    const auto best = std::max_element(probabilities.begin(), probabilities.end());
    std::printf("%s %.2f\n", names[best - probabilities.begin()], *best);
}
