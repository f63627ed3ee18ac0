// A custom op in the idiom of TensorFlow 1.
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "third_party/eigen3/unsupported/Eigen/CXX11/Tensor"

using namespace tensorflow;

REGISTER_OP("ScaledRowSum")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {float}")
    .Attr("factor: float = 2.0")
    .Attr("unused: list(int) = [1, 2]")
    .SetShapeFn([](shape_inference::InferenceContext *c) {
        shape_inference::ShapeHandle matrix;
        TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 2, &matrix));
        c->set_output(0, c->Vector(c->Dim(matrix, 0)));
        return Status::OK();
    });

void launch(const float *x, float factor, int rows, int columns, float *y);

class ScaledRowSum : public OpKernel {
    float factor;

   public:
    explicit ScaledRowSum(OpKernelConstruction *context) : OpKernel(context) {
        OP_REQUIRES_OK(context, context->GetAttr("factor", &factor));
    }

    void Compute(OpKernelContext *context) override {
        const Tensor &x = context->input(0);
        Tensor *y;
        OP_REQUIRES_OK(context, context->allocate_output(0, {x.dim_size(0)}, &y));
        launch(x.flat<float>().data(), factor, x.dim_size(0), x.dim_size(1), y->flat<float>().data());
    }
};

REGISTER_KERNEL_BUILDER(Name("ScaledRowSum").Device(DEVICE_GPU), ScaledRowSum);
