// CMake would write this.
#define GGML_VERSION "1.0.0"
#define GGML_COMMIT "unknown"
#define GGML_VERSION_MAJOR 1
