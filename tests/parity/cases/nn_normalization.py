from kit import compare, nn


def converted():
    model = nn.Sequential(nn.BatchNorm2D(2, 0.5, 0.1), nn.BatchNorm(2), nn.Sequential(nn.BatchNorm1D(2)))
    model.append(nn.BatchNorm3D(2, weight_attr=False, bias_attr=False))
    return nn.SyncBatchNorm.convert_sync_batchnorm(model)


def extremes(y):
    return y.min(), y.max()


compare("""
    [type(layer).__name__ for layer in converted().sublayers()], converted()[0],
        dict(converted().state_dict())
    fixed(nn.BatchNorm(3, trainable_statistics=True)).eval()(x(4, 3)).detach()
    fixed(nn.BatchNorm(3, "relu", use_global_stats=True, trainable_statistics=True))(x(4, 3, 2))
    fixed(nn.BatchNorm(3, momentum=0.5, data_layout="NHWC"))(x(2, 2, 2, 3)),
        fixed(nn.BatchNorm(2, is_test=True))(x(3, 2))
    fixed(nn.BatchNorm1D(3, 0.6, 0.1, use_global_stats=False, data_format="NLC")).eval()(x(2, 4, 3)).detach()
    fixed(nn.BatchNorm3D(2, weight_attr=False, bias_attr=False))(x(2, 2, 1, 2, 2))
    fixed(nn.InstanceNorm3D(2, 0.1))(x(2, 2, 2, 1, 3)),
        nn.InstanceNorm1D(2, weight_attr=False, bias_attr=False)(x(2, 2, 3))
    F.instance_norm(x(2, 2, 4), given([1, 2], grad=False), given([3, 4], grad=False), use_input_stats=False)
    fixed(nn.GroupNorm(2, 4, eps=0.1, data_format="NHWC"))(x(2, 2, 3, 4)),
        nn.GroupNorm(2, 4, affine=False)(x(3, 4, 2, grad=False))
    fixed(nn.LayerNorm([2, 3], eps=1e-4, bias=False))(x(2, 2, 3)),
        F.layer_norm(input=x(2, 3), normalized_shape=3, eps=1e-4)
    F.normalize(input=x(3, 4), p=1, dim=0), F.normalize(x(2, 3), eps=9.0)
    F.local_response_norm(x(2, 5, 2, 3), 3, 0.5, 0.6, 2.0), nn.LocalResponseNorm(2, 1.0)(x(1, 4, 3))
    nn.LocalResponseNorm(4, 1.0, data_format="NDHWC")(x(1, 2, 1, 2, 3)),
        nn.LocalResponseNorm(3, data_format="NLC")
    fixed(nn.SpectralNorm([3, 4, 2], 1, 2))(x(3, 4, 2, grad=False))
    fixed(nn.SpectralNorm([3, 4], eps=0.5))(x(3, 4, grad=False)),
        fixed(nn.SpectralNorm([2, 2], 0, 0))(x(2, 2, grad=False))
    fixed(nn.Bilinear(3, 4, 2))(x(5, 3), x(5, 4)), F.bilinear(x(1, 2), x(1, 3), x(4, 2, 3)),
        nn.Bilinear(1, 2, 3)
    raises(lambda: F.bilinear(x(2, 2), x(1, 3), x(4, 2, 3)))
    nn.Unflatten(1, [2, -1])(x(2, 6, 1)), nn.Unflatten(1, [2, 3])
    F.embedding_renorm_(ints(2, 2, high=3), x(5, 3, grad=False), 1.0, 1.0)
    fixed(nn.Embedding(4, 3, -1, max_norm=0.4))(input=ints(2, 3, high=4))
    F.embedding(input=ints(6, high=3), weight=x(3, 2), scale_grad_by_freq=True)
    extremes(F.alpha_dropout(paddle.ones([200]), 0.3)), F.alpha_dropout(x(3), 1),
        nn.AlphaDropout().eval()(x(3))
    extremes(nn.FeatureAlphaDropout(0.6)(paddle.zeros([10, 10, 2]))), nn.Dropout3D(0.2),
        nn.AlphaDropout(0.1)
""")
