from kit import compare, paddle

einsum = paddle.einsum
compare("""
    einsum("ij,jk", x(2, 3), x(3, 4)), einsum("Ba,Ac", x(2, 3), x(3, 4)), einsum("aB", x(2, 3))
    einsum("ii", x(3, 3)), einsum("iji->ji", x(3, 2, 3))
    einsum("i->ii", x(3)), einsum("ij,jk->iki", x(2, 3, grad=False), x(3, 4, grad=False))
    einsum("...ij,...jk", x(2, 1, 2, 3), x(4, 3, 2)), einsum("i...j->j...", x(2, 3, 4))
    einsum("i...,...", x(2, 3), x(2, 1)), einsum("i->...i", x(2)), einsum("i...->...", x(2))
    einsum("i,i", x(1, grad=False), x(3, grad=False)), einsum("bij,bjk->bik", x(1, 2, 3), x(4, 3, 2))
    einsum(",i", x(), x(2)), einsum(" i , j -> j i ", x(2), x(3))
    einsum("ab,cd,bc,de->ea", x(2, 3), x(4, 2), x(3, 4), x(2, 3))
    einsum("i,i,i->", x(3), x(3), x(3)), einsum("bn,anm,bm->ba", x(2, 3), x(4, 3, 2), x(2, 2))
    einsum("bix,iox->box", x(2, 3, 2, dtype="complex64"), x(3, 4, 2, dtype="complex64"))
    einsum("ij,ij->", x(0, 2, grad=False), x(0, 2, grad=False))
    [raises(lambda: einsum(text, x(2, 3))) for text in ("i", "ijk", "ii", "ij->k", "i.j", "ij,j")]
""")
