from kit import compare, nn, paddle, x


def after(tensor, change):
    change(tensor)
    return tensor


def shared():
    first, second = x(2, 3, grad=False), paddle.zeros([2, 3])
    first._share_buffer_to(second)
    first.add_(paddle.ones([2, 3]))
    return second


def held_gradient():
    leaf = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    (leaf * leaf).backward()
    held = leaf.grad
    leaf.clear_grad()
    cleared = held.clone()
    (leaf * 3).backward()
    return cleared, held


def with_a_transient_buffer():
    layer = nn.Linear(2, 2)
    layer.register_buffer("cache", paddle.ones([1]), persistable=False)
    return layer


compare("""
    after(x(2, grad=False), lambda t: t.get_tensor().set(np.ones((2, 2), "int32"), paddle.CPUPlace()))
    np.array(x(2, 3).value().get_tensor()), x(2, 3).get_tensor().shape()
    x(2, 3)._md5sum(), x(2, 3)._numel(), x(4, 3, grad=False)._slice(1, 3)
    x(2, 3)._copy_to(paddle.CPUPlace(), True).detach(), x(2, grad=False)._to(dtype="float64")
    [(t.stride(), t.strides, t.stride(-1)) for t in (x(2, 3, 4), x(2, 3).T, x(4, 6)[1:, ::2])]
    x(2).itemsize, x(2).layout, x(2).get_device(), x(2).is_dense(), x(2).is_sparse(), (ints(2) + 1).grad_fn
    after(x(2, grad=False), lambda t: t.add_(t).scale_(2.0)).inplace_version
    x(2)._is_initialized(), after(x(2), lambda t: t._clear_data())._is_initialized()
    shared(), held_gradient()
    x(2, 3, grad=False).resize_([2, 2]), x(2, grad=False).resize_([3], fill_zero=True)
    x(1, grad=False).set_(x(2, 3, grad=False)), x(2, grad=False).set_()
    x(1, grad=False).set_(x(6, grad=False), [2, 2], [3, 1], 4)
    x(3, grad=False).apply(paddle.exp), x(3, grad=False).apply_(paddle.exp)
    x(2, 3).softmax(), x(2, 3, 4).softmax(), paddle.softmax(x(2, 3), 0, "float64")
    ints(2).float64(), ints(2).int8(), ints(2).cfloat().dtype
    paddle.Tensor([1, 2]), paddle.Tensor(np.arange(2)), paddle.Tensor(2, 3).shape, paddle.Tensor()
    paddle.LongTensor([1.5]), paddle.DoubleTensor(2, 3).shape, paddle.float, paddle.long, paddle.half
    list(with_a_transient_buffer().to_static_state_dict()), nn.Linear(2, 2).type("float64").weight.dtype
    after(nn.Linear(2, 2).weight, lambda w: nn.initializer.Constant(3)(w, w.block))
    nn.Linear(2, 2, nn.initializer.Assign([[1, 2, 3]])).weight
    paddle.tensor([[1, 2]], dtype="float64", requires_grad=True).stop_gradient, paddle.tensor(1.5)
    paddle.save(x(2).get_tensor(), "dense"), paddle.load("dense")
    nn.Layer()._helper.get_default_dtype(), nn.Embedding(2, 2)._weight_attr, nn.PReLU()._weight_attr
    nn.Layer().create_tensor()._is_initialized(), raises(nn.Layer().backward)
    paddle.base.framework.EagerParamBase.from_tensor(x(2, grad=False)).stop_gradient
    isinstance(x(1), paddle.pir.Value), isinstance(x(1), paddle.base.core.eager.Tensor)
    paddle.utils.flatten({"b": [1, (2, None)], "a": 3}), paddle.utils.pack_sequence_as([None, (1,)], [4, 5])
    paddle.utils.map_structure(lambda a, b: a + b, [1, {"a": 2}], [3, {"a": 4}])
    [raises(lambda: paddle.utils.assert_same_structure([1, [2]], other)) for other in ([3, [4]], [[3], 4])]
    [raises(lambda: paddle.utils.require_version(*span)) for span in (["2.6"], ["3.10"], ["2.0", "3.3.0"])]
    paddle.utils.try_import("json").__name__, raises(lambda: paddle.utils.try_import("no_such_module"))
    [paddle.common_ops_import.convert_dtype(kind) for kind in (paddle.bfloat16, np.int32, "float64")]
    paddle.framework.io._parse_every_object({"a": [1, "b"], "c": (3,)}, lambda v: v == 1, lambda v: 10)
    np.array(paddle.framework.io._to_LodTensor(np.ones(2)))
    (lambda t: (t._has_grad, t._amp_level.name, t._amp_dtype))(paddle.framework._dygraph_tracer())
""")
