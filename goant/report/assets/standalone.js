// The entry point of a standalone report file.
{
  const report = JSON.parse(document.getElementById("report-data").textContent);
  const sections = createReportSections(report);
  document.body.append(
    h("header.top-bar", null, h("div", null, createBrand(), createSectionLinks(sections))),
    h("main", null,
      h("div.title", null, h("h1", null, report.title), createMetadataLine(report)),
      sections,
      h("footer", null, `Made by GoAnt ${report.version}. Past figures promise nothing about later dates.`)));
}
