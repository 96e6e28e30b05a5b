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

    void send(int to, const void *values, size_t len) {
        std::string name = file_of(rank, to, sent[to]++), draft = name + ".draft";
        FILE *file = fopen(draft.c_str(), "w");
        REQUIRE(fwrite(values, 4, len, file) == len && !fclose(file) && !rename(draft.c_str(), name.c_str()));
    }

    void receive(int from, void *values, size_t len) {
        std::string name = file_of(from, rank, received[from]++);
        FILE *file;
        for (int waits = 0; !(file = fopen(name.c_str(), "r")); usleep(1000)) REQUIRE(++waits < 100000);
        REQUIRE(fread(values, 4, len, file) == len && fgetc(file) == EOF && !fclose(file) && !remove(name.c_str()));
    }
};

namespace {

bool is_in_group;
std::vector<std::function<void()>> receipts;

void begin(const void *values, size_t len, ncclDataType_t type, cudaStream_t stream) {
    REQUIRE(type == ncclFloat32);
    require_allocated(values, 4 * len);
    stream->run_until(stream->queued());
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
    REQUIRE(is_in_group), begin(values, len, type, stream);
    return link->send(to, values, len), ncclSuccess;
}

ncclResult_t ncclRecv(void *values, size_t len, ncclDataType_t type, int from, ncclComm_t link, cudaStream_t stream) {
    REQUIRE(is_in_group), begin(values, len, type, stream);
    return receipts.push_back([=] { link->receive(from, values, len); }), ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *own, void *sums, size_t len, ncclDataType_t type, ncclRedOp_t operation, ncclComm_t link,
                           cudaStream_t stream) {
    REQUIRE(operation == ncclSum), begin(own, len, type, stream), require_allocated(sums, 4 * len);
    for (int to = 0; to < link->ranks; to++) link->send(to, own, len);
    memset(sums, 0, 4 * len);
    std::vector<float> terms(len);
    for (int from = 0; from < link->ranks; from++) {
        link->receive(from, terms.data(), len);
        for (size_t i = 0; i < len; i++) ((float *)sums)[i] += terms[i];
    }
    return ncclSuccess;
}
