from kit import F, compare


def by_private_names(layer, x):
    """As libraries do that override a convolution's `forward`."""
    if layer._padding_mode != "zeros":
        x = F.pad(x, layer._reversed_padding_repeated_twice, layer._padding_mode)
    names = "stride", "padding_algorithm", "dilation", "groups", "data_format", "channel_dim", "op_type"
    settings = {name: getattr(layer, f"_{name}") for name in (*names, "use_cudnn")}
    return F.conv._conv_nd(x, layer.weight, layer.bias, padding=layer._updated_padding, **settings)


compare("""
    F.conv3d(x(2, 4, 5, 4, 6), x(6, 2, 2, 3, 2), x(6), [2, 1, 2], [1, 0, 2], [2, 1, 1], 2)
    F.conv3d(x(1, 4, 3, 5, 2), x(3, 2, 2, 2, 3), padding=[1, 0, 0, 2, 1, 1], data_format="NDHWC")
    F.conv3d(input=x(1, 2, 5, 4, 3), weight=x(2, 1, 2, 3, 2), stride=2, padding="SAME", groups=2)
    F.conv3d(x(1, 1, 3, 3, 3), x(1, 1, 2, 2, 2), padding=[[0, 0], [0, 0], [1, 0], [0, 1], [1, 1]])
    F.conv3d_transpose(x(2, 4, 3, 2, 3), x(4, 3, 3, 2, 2), x(6),
        [2, 1, 3], [1, 0, 1], [1, 0, 2], 2, [2, 1, 1])
    F.conv3d_transpose(x(1, 2, 2, 3, 2), x(2, 1, 3, 3, 3), stride=2, output_size=[6, 5, 8],
        data_format="NDHWC")
    F.conv3d_transpose(x(1, 1, 2, 3, 2), x(1, 2, 3, 3, 2), stride=2, padding="SAME")
    F.conv3d_transpose(x(1, 1, 3, 3, 2), x(1, 2, 1, 3, 2), stride=2, padding=[1, 0, 0, 2, 1, 1])
    fixed(nn.Conv3D(2, 3, [1, 2, 2], padding=1, padding_mode="replicate", bias=False))(x(1, 2, 2, 2, 2))
    fixed(nn.Conv3DTranspose(2, 1, 2, 2))(x(1, 2, 1, 2, 2), output_size=[3, 4, 5])
    by_private_names(fixed(nn.Conv2d(2, 2, 2, padding=[1, 0, 2, 1])), x(1, 2, 3, 3))
    by_private_names(fixed(nn.Conv2d(2, 2, 2, padding=1, padding_mode="reflect")), x(1, 2, 3, 3))
    [F.conv._update_padding_nd(padding, False, 2) for padding in (1, [1, 1, 2, 2], [1, 2, 3, 4], "same")]
    nn.Conv3d(2, 4, 3, 2, 1, groups=2), nn.Conv3DTranspose(2, 2, 3, 2, output_padding=1), nn.Conv1d(1, 1, 1)
    raises(lambda: F.conv3d(x(1, 2, 3, 3, 3), x(1, 1, 2, 2, 2)))
    raises(lambda: F.conv3d_transpose(x(1, 1, 2, 2, 2), x(1, 1, 2, 2, 2), output_size=[5, 3, 3]))
""")
