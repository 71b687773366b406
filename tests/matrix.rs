fn main() {
    devmatrix::main()
}
