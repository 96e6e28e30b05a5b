// Passes each call on to the real NVRTC, and keeps its machine code. Compiling takes ten seconds,
// and the tests start hundreds of processes. They also read the kept code, in CACHE.
#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "streams.h"

#define REAL_NVRTC(function) ((decltype(&function))dlsym(dlopen(REAL, RTLD_NOW | RTLD_DEEPBIND), #function))

struct _nvrtcProgram {
    nvrtcProgram real;
    size_t source_hash;
    std::string cubin;
};

nvrtcResult nvrtcVersion(int *major, int *minor) { return REAL_NVRTC(nvrtcVersion)(major, minor); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int headers,
                               const char *const *texts, const char *const *names) {
    *program = new _nvrtcProgram{nullptr, std::hash<std::string>()(source), ""};
    return REAL_NVRTC(nvrtcCreateProgram)(&(*program)->real, source, name, headers, texts, names);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    std::string path = CACHE "/" + std::to_string(program->source_hash);
    for (int i = 0; i < count; i++) path += options[i];
    if (std::ifstream kept{path}) {
        program->cubin = (std::ostringstream() << kept.rdbuf()).str();
        return NVRTC_SUCCESS;
    }
    if (nvrtcResult failure = REAL_NVRTC(nvrtcCompileProgram)(program->real, count, options)) return failure;
    size_t bytes;
    REAL_NVRTC(nvrtcGetCUBINSize)(program->real, &bytes);
    program->cubin.resize(bytes);
    REAL_NVRTC(nvrtcGetCUBIN)(program->real, program->cubin.data());
    std::string draft = path + "." + std::to_string(getpid());
    std::ofstream(draft) << program->cubin;
    rename(draft.c_str(), path.c_str());
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) { return REAL_NVRTC(nvrtcGetProgramLogSize)(program->real, bytes); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) { return REAL_NVRTC(nvrtcGetProgramLog)(program->real, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) { return *bytes = program->cubin.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) { return program->cubin.copy(cubin, std::string::npos), NVRTC_SUCCESS; }

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    nvrtcResult result = REAL_NVRTC(nvrtcDestroyProgram)(&(*program)->real);
    delete *program;
    return result;
}
