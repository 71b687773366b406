// Arithmetic on the complex type T.
FUNCTION T plus(T a, T b) { return COMPLEX_CTR(T)(a.x + b.x, a.y + b.y); }
FUNCTION T minus(T a, T b) { return COMPLEX_CTR(T)(a.x - b.x, a.y - b.y); }
FUNCTION T times(T a, T b) { return COMPLEX_CTR(T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
