// The arithmetic of cuDNN's RNNs, by the equations that NVIDIA gives for cudnnRNNMode_t.
#pragma once

#include "tensor.h"

// One direction of one layer, which NVIDIA calls a pseudo-layer. It has the offsets of its matrices and
// biases by linLayerID: each gate's for the input, and then each gate's for the state.
struct Cell {
    int inputs;
    std::vector<long> matrices, biases;
};

struct Network {
    cudnnRNNMode_t mode;
    int units, layers, directions;
    long size;  // the number of weights
    std::vector<Cell> cells;

    int gates() const { return mode == CUDNN_LSTM ? 4 : mode == CUDNN_GRU ? 3 : 1; }
};

// A vector for each step of one sequence, or for each cell.
using Vectors = std::vector<Values>;

// What enters or leaves the network for one sequence, or the gradients of that.
struct Signals {
    Vectors steps, states, memories;
};

// One sequence's way through the network.
class Passage {
    struct Step {
        Values input, state, memory, gates, from_state, new_memory;
    };
    const Network &network;
    const float *weights;
    std::vector<std::vector<Step>> kept;  // by cell and time

    Values product(const Cell &cell, bool of_state, const Values &vector) const;
    Values product_backward(const Cell &cell, bool of_state, const Values &vector, const Values &gradient,
                            float *weight_gradients) const;
    Step step(const Cell &cell, const Values &input, Values &state, Values &memory) const;
    Values step_backward(const Cell &cell, const Step &step, Values &state, Values &memory,
                         float *weight_gradients) const;

   public:
    Passage(const Network &network, const float *weights) : network(network), weights(weights) {}

    Signals forward(Signals signals);
    // Follows `forward`. It returns the inputs' gradients, and adds to those of the weights.
    Signals backward(Signals gradients, float *weight_gradients) const;
};
