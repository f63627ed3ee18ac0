#include "recurrent.h"

#include <algorithm>
#include <cmath>

static double sigmoid(double value) { return 1 / (1 + std::exp(-value)); }

// Returns every gate's matrix times the vector, plus its bias.
Values Passage::product(const Cell &cell, bool of_state, const Values &vector) const {
    Values result;
    for (int gate = 0, id = of_state * network.gates(); gate < network.gates(); gate++, id++)
        for (int j = 0; j < network.units; j++) {
            double sum = weights[cell.biases[id] + j];
            for (size_t k = 0; k < vector.size(); k++)
                sum += weights[cell.matrices[id] + j * vector.size() + k] * vector[k];
            result.push_back(sum);
        }
    return result;
}

Values Passage::product_backward(const Cell &cell, bool of_state, const Values &vector,
                                 const Values &gradient, float *weight_gradients) const {
    Values result(vector.size());
    for (int gate = 0, id = of_state * network.gates(); gate < network.gates(); gate++, id++)
        for (int j = 0; j < network.units; j++) {
            const double d = gradient[gate * network.units + j];
            weight_gradients[cell.biases[id] + j] += d;
            for (size_t k = 0; k < vector.size(); k++) {
                const long at = cell.matrices[id] + j * vector.size() + k;
                result[k] += d * weights[at];
                weight_gradients[at] += d * vector[k];
            }
        }
    return result;
}

// An LSTM's gates are input, forget, new memory and output. A GRU's are reset, update and new.
Passage::Step Passage::step(const Cell &cell, const Values &input, Values &state, Values &memory) const {
    const int n = network.units;
    Values g = product(cell, false, input);
    const Values r = product(cell, true, state), state_before = state, memory_before = memory;
    for (int j = 0; j < n; j++) {
        if (network.mode == CUDNN_LSTM) {
            for (int at : {j, n + j, 3 * n + j}) g[at] = sigmoid(g[at] + r[at]);
            g[2 * n + j] = std::tanh(g[2 * n + j] + r[2 * n + j]);
            memory[j] = g[n + j] * memory[j] + g[j] * g[2 * n + j];
            state[j] = g[3 * n + j] * std::tanh(memory[j]);
        } else if (network.mode == CUDNN_GRU) {
            for (int at : {j, n + j}) g[at] = sigmoid(g[at] + r[at]);
            g[2 * n + j] = std::tanh(g[2 * n + j] + g[j] * r[2 * n + j]);
            state[j] = (1 - g[n + j]) * g[2 * n + j] + g[n + j] * state[j];
        } else {
            state[j] = g[j] =
                network.mode == CUDNN_RNN_TANH ? std::tanh(g[j] + r[j]) : std::max(g[j] + r[j], 0.0);
        }
    }
    return {input, state_before, memory_before, g, r, memory};
}

// Takes the gradients of the state and the memory back through one step, and returns the input's.
Values Passage::step_backward(const Cell &cell, const Step &step, Values &state, Values &memory,
                              float *weight_gradients) const {
    const int n = network.units;
    const Values &g = step.gates;
    Values d(g.size()), bypass(n);
    for (int j = 0; j < n; j++) {
        if (network.mode == CUDNN_LSTM) {
            const double i = g[j], f = g[n + j], fresh = g[2 * n + j], o = g[3 * n + j];
            const double squashed = std::tanh(step.new_memory[j]);
            memory[j] += state[j] * o * (1 - squashed * squashed);
            d[j] = memory[j] * fresh * i * (1 - i);
            d[n + j] = memory[j] * step.memory[j] * f * (1 - f);
            d[2 * n + j] = memory[j] * i * (1 - fresh * fresh);
            d[3 * n + j] = state[j] * squashed * o * (1 - o);
            memory[j] *= f;
        } else if (network.mode == CUDNN_GRU) {
            const double reset = g[j], update = g[n + j], fresh = g[2 * n + j];
            d[2 * n + j] = state[j] * (1 - update) * (1 - fresh * fresh);
            d[n + j] = state[j] * (step.state[j] - fresh) * update * (1 - update);
            d[j] = d[2 * n + j] * step.from_state[2 * n + j] * reset * (1 - reset);
            bypass[j] = state[j] * update;
        } else {
            d[j] = state[j] * (network.mode == CUDNN_RNN_TANH ? 1 - g[j] * g[j] : g[j] > 0);
        }
    }
    const Values input = product_backward(cell, false, step.input, d, weight_gradients);
    for (int j = 0; network.mode == CUDNN_GRU && j < n; j++) d[2 * n + j] *= g[j];
    state = product_backward(cell, true, step.state, d, weight_gradients);
    for (int j = 0; j < n; j++) state[j] += bypass[j];
    return input;
}

// A layer's forward cell comes before its backward one, and its output holds their states in that order.
Signals Passage::forward(Signals signals) {
    const int length = signals.steps.size();
    kept.assign(network.cells.size(), std::vector<Step>(length));
    for (int layer = 0, c = 0; layer < network.layers; layer++) {
        Vectors outputs(length);
        for (int direction = 0; direction < network.directions; direction++, c++)
            for (int count = 0; count < length; count++) {
                const int t = direction ? length - 1 - count : count;
                Values &state = signals.states[c];
                kept[c][t] = step(network.cells[c], signals.steps[t], state, signals.memories[c]);
                outputs[t].insert(outputs[t].end(), state.begin(), state.end());
            }
        signals.steps = outputs;
    }
    return signals;
}

Signals Passage::backward(Signals gradients, float *weight_gradients) const {
    const int length = gradients.steps.size(), n = network.units;
    for (int layer = network.layers - 1; layer >= 0; layer--) {
        Vectors inputs(length, Values(network.cells[layer * network.directions].inputs));
        for (int direction = 0; direction < network.directions; direction++)
            for (int count = 0; count < length; count++) {
                const int c = layer * network.directions + direction,
                          t = direction ? count : length - 1 - count;
                for (int j = 0; j < n; j++) gradients.states[c][j] += gradients.steps[t][direction * n + j];
                const Values input = step_backward(network.cells[c], kept[c][t], gradients.states[c],
                                                   gradients.memories[c], weight_gradients);
                for (size_t k = 0; k < input.size(); k++) inputs[t][k] += input[k];
            }
        gradients.steps = inputs;
    }
    return gradients;
}
