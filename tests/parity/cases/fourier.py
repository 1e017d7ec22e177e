from kit import compare, paddle, x

fft, signal, get_window = paddle.fft, paddle.signal, paddle.audio.functional.get_window


def z(*shape, **options):
    return x(*shape, dtype="complex64", **options)


WINDOWS = [
    *["hamming", "hann", "triang", "bohman", "blackman", "cosine", "tukey", "taylor", "bartlett", "nuttall"],
    *[("gaussian", 2), ("general_gaussian", 1.5, 2), ("exponential", None, 2), ("kaiser", 3), ("tukey", 0.8)],
]

for stem, make in {"fft": "z", "ifft": "z", "rfft": "x", "irfft": "z", "hfft": "z", "ihfft": "x"}.items():
    compare(f"""
        fft.{stem}({make}(2, 6)), fft.{stem}({make}(4, 2), 5, 0, "ortho")
        fft.{stem}2({make}(2, 3, 4), norm="forward")
        fft.{stem}n({make}(3, 2, 4)), fft.{stem}n({make}(3, 2, 5), [3, 4], [2, 0])
    """)
compare("""
    fft.fft(x(5)), fft.ifft2(x(2, 3, dtype="float64")), fft.fft(ints(4)), fft.fftn(x(2, 3), [2])
    fft.rfftn(input=x(3, 4), dim=[0]), fft.ifft(z(3, 2), dim=0)
    fft.fftfreq(5, 0.5), fft.fftfreq(4), fft.rfftfreq(4, dtype="float64"), fft.rfftfreq(5, 2.0)
    fft.fftshift(x(3, 4))
    fft.ifftshift(z(3, 5))
    [raises(f) for f in (lambda: fft.rfft(z(2)), lambda: fft.fft(x(2), 0), lambda: fft.fft2(x(2)))]
    signal.frame(x(2, 9), 4, 2), signal.frame(x(9, 2), 4, 3, 0), signal.frame(x(5), 2, 1, 0)
    signal.overlap_add(x(2, 4, 3), 2), signal.overlap_add(z(3, 4, 2), 3, 0)
    signal.stft(x(20), 8)
    signal.stft(x(2, 20), 8, 3, 5, x(5), pad_mode="constant", normalized=True, onesided=False)
    z(2, 20).stft(7, 2, center=False)
    signal.istft(z(5, 6), 8)
    signal.istft(z(2, 5, 6), 8, 3, 6, x(6, low=0.5), normalized=True, length=11)
    signal.istft(z(8, 4), 8, center=False, onesided=False, return_complex=True)
    signal.istft(z(8, 4), 8, onesided=False), signal.istft(z(5, 4), 8, length=20)
    raises(lambda: signal.istft(z(5, 4), 8, window=paddle.zeros([8])))
    [get_window(name, 8) for name in WINDOWS]
    [get_window(name, 7, False, "float32") for name in WINDOWS]
    get_window("hann", 1), get_window("hann", 0), raises(lambda: get_window("kaiser", 4))
""")
