// Stands in for NCCL. Messages are files in the working directory, and a collective happens at once.
#include <nccl.h>
#include <unistd.h>

#include "streams.h"

struct ncclComm {
    std::string meeting;
    int rank, ranks;
    std::map<int, int> sent, received;

    std::string file_of(int from, int to, int message) {
        return meeting + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(message);
    }

    void send(int to, const void *values, size_t bytes) {
        std::string name = file_of(rank, to, sent[to]++), draft = name + ".draft";
        FILE *file = fopen(draft.c_str(), "w");
        REQUIRE(fwrite(values, 1, bytes, file) == bytes && !fclose(file) && !rename(draft.c_str(), name.c_str()));
    }

    void receive(int from, void *values, size_t bytes) {
        std::string name = file_of(from, rank, received[from]++);
        FILE *file;
        for (int waits = 0; !(file = fopen(name.c_str(), "r")); usleep(1000)) REQUIRE(++waits < 100000);
        REQUIRE(fread(values, 1, bytes, file) == bytes && fgetc(file) == EOF && !fclose(file) && !remove(name.c_str()));
    }
};

namespace {

bool is_in_group;
std::vector<std::function<void()>> receipts;

void begin(const void *values, size_t bytes, cudaStream_t stream) {
    require_allocated(values, bytes);
    stream->run_until(stream->queued());
}

// Each rank is sent `len` terms, which start `stride` further on for each, and sums what it receives.
template <class T> void reduce(const T *terms, size_t stride, T *sums, size_t len, ncclComm_t link, cudaStream_t stream) {
    begin(terms, sizeof(T) * (stride * (link->ranks - 1) + len), stream);
    require_allocated(sums, sizeof(T) * len);
    for (int to = 0; to < link->ranks; to++) link->send(to, terms + to * stride, sizeof(T) * len);
    memset(sums, 0, sizeof(T) * len);
    std::vector<T> received(len);
    for (int from = 0; from < link->ranks; from++) {
        link->receive(from, received.data(), sizeof(T) * len);
        for (size_t i = 0; i < len; i++) sums[i] += received[i];
    }
}

} // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) { return sprintf(id->internal, "nccl-%d", getpid()), ncclSuccess; }

ncclResult_t ncclCommInitRank(ncclComm_t *link, int ranks, ncclUniqueId id, int rank) {
    REQUIRE(rank < ranks);
    return *link = new ncclComm{id.internal, rank, ranks, {}}, ncclSuccess;
}

ncclResult_t ncclGroupStart() { return is_in_group = true, ncclSuccess; }

ncclResult_t ncclGroupEnd() {
    for (auto &receive : receipts) receive();
    return receipts.clear(), is_in_group = false, ncclSuccess;
}

ncclResult_t ncclSend(const void *values, size_t len, ncclDataType_t type, int to, ncclComm_t link, cudaStream_t stream) {
    REQUIRE(is_in_group && type == ncclFloat32), begin(values, 4 * len, stream);
    return link->send(to, values, 4 * len), ncclSuccess;
}

ncclResult_t ncclRecv(void *values, size_t len, ncclDataType_t type, int from, ncclComm_t link, cudaStream_t stream) {
    REQUIRE(is_in_group && type == ncclFloat32), begin(values, 4 * len, stream);
    return receipts.push_back([=] { link->receive(from, values, 4 * len); }), ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *own, void *sums, size_t len, ncclDataType_t type, ncclRedOp_t operation, ncclComm_t link,
                           cudaStream_t stream) {
    REQUIRE(operation == ncclSum && (type == ncclFloat32 || type == ncclFloat64));
    if (type == ncclFloat32) reduce((const float *)own, 0, (float *)sums, len, link, stream);
    else reduce((const double *)own, 0, (double *)sums, len, link, stream);
    return ncclSuccess;
}

// Both of these are used in place, which NCCL allows only at the rank's own shard.
ncclResult_t ncclReduceScatter(const void *terms, void *sums, size_t len, ncclDataType_t type, ncclRedOp_t operation,
                               ncclComm_t link, cudaStream_t stream) {
    REQUIRE(operation == ncclSum && type == ncclFloat32 && sums == (const float *)terms + link->rank * len);
    reduce((const float *)terms, len, (float *)sums, len, link, stream);
    return ncclSuccess;
}

ncclResult_t ncclAllGather(const void *own, void *all, size_t bytes, ncclDataType_t type, ncclComm_t link, cudaStream_t stream) {
    REQUIRE(type == ncclUint8 && own == (char *)all + link->rank * bytes);
    begin(all, link->ranks * bytes, stream);
    for (int to = 0; to < link->ranks; to++) link->send(to, own, bytes);
    for (int from = 0; from < link->ranks; from++) link->receive(from, (char *)all + from * bytes, bytes);
    return ncclSuccess;
}
