fn main() {
    devmatrix::command_line()
}
