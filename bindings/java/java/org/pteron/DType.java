package org.pteron;

/** The type of a tensor's elements. */
public enum DType {
    UINT8(0, 1),
    INT8(1, 1),
    INT16(2, 2),
    INT32(3, 4),
    INT64(4, 8),
    HALF(5, 2),
    FLOAT(6, 4),
    DOUBLE(7, 8),
    COMPLEX_HALF(8, 4),
    COMPLEX_FLOAT(9, 8),
    COMPLEX_DOUBLE(10, 16),
    BOOL(11, 1),
    QINT8(12, 1),
    QUINT8(13, 1),
    QINT32(14, 4),
    BFLOAT16(15, 2),
    QUINT4X2(16, 1),
    QUINT2X4(17, 1),
    BITS16(22, 2),
    FLOAT8_E5M2(23, 1),
    FLOAT8_E4M3FN(24, 1),
    FLOAT8_E5M2FNUZ(25, 1),
    FLOAT8_E4M3FNUZ(26, 1),
    UINT16(27, 2),
    UINT32(28, 4),
    UINT64(29, 8);

    private static final DType[] ALL = values();

    /** The number in PyTorch's ScalarType. */
    final int code;

    private final int size;

    DType(int code, int size) {
        this.code = code;
        this.size = size;
    }

    /** Bytes per element. */
    public int size() {
        return size;
    }

    static DType of(long code) {
        for (DType dtype : ALL) {
            if (dtype.code == code) {
                return dtype;
            }
        }
        throw new PteronException("UNSUPPORTED", "Java has no dtype " + code + "; update the Java classes");
    }
}
